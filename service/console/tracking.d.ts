interface TrackedPoint {
  row: number | null;
  column: number | null;
  tissue: string;
  state: "tracked" | "covered" | "changed" | "lost";
  frame: number | null;
  warning: string | null;
}

interface Tracking {
  doubt: string | null;
  advice: string | null;
  renewed: boolean;
  points: TrackedPoint[];
}

interface State {
  tracking: Tracking | null;
}

interface BeforeAndAfter {
  outlines: [number, number][][];
  tumour_then: number;
  tumour_now: number;
  tumour_inside: number;
  unknown_inside: number;
}
