// The document of `lanewise sweep`, as docs/sweep.md describes it.
declare namespace Sweep {
  interface Point {
    parameters: Record<string, number|string>;
    status: string;
  }

  interface Configuration extends Point {
    rank: number;
    time_us: number;
    energy_uj: number;
    bound: string;
    occupancy: number;
    registers: number;
    measured?: {time_us: number};
  }

  interface Ranking {
    gpu: string;
    validation: string|null;
    score: {count: number, rank_correlation: Figure, mean_error: Figure}|null;
    configurations: Configuration[];
    rejected: (Point&{reason: string})[];
  }

  interface Document {
    spec: string;
    parameters: string[];
    space_size: number;
    ranked_by: 'time'|'energy';
    notes: string[];
    rankings: Ranking[];
  }
}
