// The parts of the public API that the console reads. /openapi.json has the whole.

type Rgb = [number, number, number];
type PaletteName = "accessible" | "paper";

interface LegendEntry {
  label: number;
  name: string;
  colours: Record<PaletteName, Rgb>;
}

interface Place {
  row: number;
  column: number;
}

interface TaughtPoint extends Place {
  tissue: string;
  warning: string | null;
}

interface Conditions {
  taken: string | null;
}

interface OfferedReference {
  conditions: Conditions;
  doubt: string;
  case: string | null;
  case_started: string | null;
}

interface State {
  moment_ms: number;
  live: boolean;
  damaged: string[];
  stale_ms: number;
  source: { origin: string; name: string; rate_hz: number } | null;
  has_fallback: boolean;
  model: { id: string; name: string; kind: string; taught: boolean; simulated: boolean; shows_healthy: boolean };
  display: { plain: boolean; merge_blood: boolean };
  calibration: {
    status: string;
    light: string;
    missing: string[];
    white: Conditions | null;
    dark: Conditions | null;
    unconfirmed: Record<string, OfferedReference | undefined>;
    can_go_back: boolean;
  };
  recording: { name: string; lost_frames: number; problem: string | null } | null;
  last_snapshot: string | null;
  disk_minutes: number;
  case: {
    id: string;
    name: string;
    started: string;
    model: string | null;
    waiting: boolean;
    waiting_because: string | null;
    will_wait: boolean;
  } | null;
  points: TaughtPoint[];
  alarms: string[];
}

interface ModelFacts {
  name: string;
  kind: string;
  taught: boolean;
  classes: Record<string, string>;
  legend: LegendEntry[];
  wavelengths_nm: number[] | null;
  withheld: Record<string, string>;
  provenance: { simulated: boolean };
  accuracy: {
    patients: number;
    shown: Record<string, number | null>;
    worst: Record<string, number | null>;
    never_shown: string[];
  } | null;
  tissues: { means: Record<string, number[]>; spreads: Record<string, number[]> } | null;
}

interface MeasuredRegion {
  area_pixels: number;
  diameter_pixels: number;
  area_mm2: number | null;
  diameter_mm: number | null;
}

interface Measurements {
  regions: MeasuredRegion[];
  possible_regions: MeasuredRegion[];
}

interface PixelAnswer {
  wavelengths_nm: number[] | null;
  tissue: string;
  between: string[];
  probabilities: Record<string, number> | null;
  spectrum: number[] | null;
}

interface Layer {
  dtype: "uint8" | "float32";
  channels: number;
  scale: { value: number; colour: Rgb; caption: string }[];
}

interface Packet {
  state: State;
  reason: string | null;
  waited_ms: number;
  frame?: number;
  age_ms: number;
  source?: string;
  rows: number;
  columns: number;
  legend: LegendEntry[];
  model_name?: string | null;
  plain?: boolean;
  band_nm?: number | null;
  planes: string[];
  layers: Record<string, Layer>;
  /** Every layer by name. Those that make up the tissue map also stand below. */
  values: Record<string, Uint8Array | Float32Array>;
  simulated?: boolean;
  /** Frames come late, so it is painted the quick way. */
  hurried?: boolean;
  sharp_bytes?: number;
  /** The picture with the sensor's detail. */
  sharp?: ImageBitmap;
  picture?: Uint8Array;
  labels?: Uint8Array;
  first?: Uint8Array;
  second?: Uint8Array;
}

/** Something other than the live stream on the stage. */
interface Still {
  kind: "FROZEN" | "REVIEW" | "LABELLING";
  packets: Packet[];
  captions: string[];
  /** For each packet, the route that answers for a pixel of it. */
  points?: string[];
  caseName?: string;
}

interface Mark extends Place {
  style: string;
}
