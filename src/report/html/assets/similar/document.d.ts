// The document of `lanewise similar`, as docs/similar.md describes it.
declare namespace Similar {
  interface Identity extends Named {
    file: string;
    code: string;
    architecture: number;
    frequencies: string;
    instructions: number;
  }

  interface Kernel extends Identity {
    mix: Record<string, number>;
    nearest: number|null;
  }

  interface Side {
    file: string|null;
    first_line: number|null;
    last_line: number|null;
    share: number;
    loop_depth: number;
    blocks: string[];
  }

  interface Region {
    kind: string;
    score: number;
    first: Side;
    second: Side;
    mapping: {first: string, second: string, score: number}[];
  }

  interface Match {
    first: number;
    second: number;
    regions: Region[];
  }

  interface Common {
    measure: string;
    skipped: {place: string, cause: string}[];
  }

  interface Comparison extends Common {
    kernels: Kernel[];
    distances: number[][];
    cut_height: number;
    clusters: {members: number[], representative: number, radius: number, share: number|null}[];
    matches: Match[];
  }

  interface Search extends Common {
    index: {file: string, kernels: number};
    kernels: (Identity&{neighbours: (Identity & {distance: number})[]})[];
  }
}
