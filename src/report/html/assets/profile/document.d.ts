// What profile_page.cpp and kernel_code.cpp write. Positions count from 0, and -1 is none.
declare namespace Profile {
  // Of PTX.
  interface Counts {
    warps: number;  // warp instructions
    lanes: number;  // thread instructions
    branches: number;
    divergent: number;
    global: number|null;  // sectors, against the ideal
    shared: number|null;  // wavefronts, against the ideal
    work: number;
  }

  interface Kernel extends Named {
    launches: number;
    faulted_launches: number;
    shape: string;
    counts: Counts;
  }

  interface Gpu {
    name: string;
    product: string;
    validation: string;
    bytes_per_second: number;
    fp32_flops: number;
    fp64_flops: number;
    refusals: string[];
    predictions: (Prediction|null)[];  // for each kernel
  }

  interface Finding {
    kernel: number;
    file: string;
    line: number;
    text: string;
    library: boolean;
    title: string;
    problem: string;
    advice: string;
    share: number;  // of all work
    gain: {time_us: number, modelled: boolean}|null;
  }

  interface Document {
    target: string;
    ending: string;
    notes: string[];
    messages: string[];
    kernels: Kernel[];
    gpus: Gpu[];
    compared: number[];  // the kernels that are priced on every GPU
    findings: Finding[];
  }

  type Pair = [number, number];

  interface Layout {
    size: Pair;
    box: Pair;
    nodes: Pair[];
    edges: {from: number, to: number, points: Pair[]}[];
  }

  // The part of one kernel.
  interface Code {
    lines: {file: string, line: number, text: string, counts: Counts|null}[];
    ptx: [text: string, line: number, block: number, warps: number, lanes: number, label: string][];
    sass: [text: string, ptx: number, warps: number, timeShare: number][];
    blocks: {warps: number, counts: Counts}[];  // those that ran
    edges: {from: number, to: number, warps: number, call: boolean}[];
    layout?: Layout;
    no_layout?: string;
  }
}
