// The document of `lanewise mpi predict`, as docs/mpi.md describes it.
declare namespace Mpi {
  interface Place {
    file: string;
    line: number;
    function: string;
  }

  interface Cost extends Place {
    time_s: number;
    call?: string;
    wait_s?: number;
  }

  interface Run {
    ranks: number;
    nodes: number;
    time_s: number;
    speedup: number;
    efficiency: number;
    communication_s: number;
    wait_s: number;
    p2p_messages: number;
    p2p_bytes: number;
    functions: Cost[];
    call_sites: Cost[];
    notes: (Place&{kind: string})[];
    unpriced_calls: Record<string, number>;
  }

  interface Failure {
    ranks: number;
    kind: string;
    witnesses: (Partial<Place>&{rank: number, message: string, call?: string})[];
    output: string;
  }

  interface Document {
    machine: string;
    ranks_per_node: number;
    weak: boolean;
    stops_paying_after: number|null;
    runs: Run[];
    growth: (Cost&{first_time_s: number, lost_s: number})[];
    failures: Failure[];
  }
}
