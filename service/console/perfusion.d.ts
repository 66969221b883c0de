interface Perfusion {
  baseline_frame: number;
  baseline_taken: string;
  doubt: string | null;
  advice: string | null;
  shows_blood: boolean;
  regions: { number: number; row: number | null; column: number | null }[];
}

interface State {
  perfusion: Perfusion | null;
}

interface Curves {
  now_s: number;
  seconds: number[];
  curves: { region: number; saturation_change: (number | null)[]; blood_change: (number | null)[] }[];
}
