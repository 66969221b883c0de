// The parts of the archive's and the labelling's API that the console reads.

interface Grant {
  controls: boolean;
  uses_tokens: boolean;
}

interface CaseEntry {
  id: string;
  name: string;
  started: string | null;
  damaged: boolean;
}

interface SnapshotFacts {
  name: string;
  captured: string;
}

interface CaseContents extends CaseEntry {
  recordings: { name: string; started: string | null; bytes: number }[];
  snapshots: SnapshotFacts[];
  labelled_frames: { name: string; labelled_by: string; saved: string }[];
}

interface RecordingFacts {
  frames: number;
  seconds: number;
  started: string;
  times_ms: number[];
  marks: { kind: string; index: number; text: string }[];
}

type FrameChoice = { recording: string; frame: number } | { labelled: string };

interface Selected extends Place {
  tissue: string | null;
  threshold: number;
}

type Region = (Selected & { outline: number[][] | null }) | { path: number[][]; radius: number; tissue: string | null };

interface LabellingState {
  name: string;
  regions: Region[];
  revision: string | null;
}

interface Draft extends LabellingState {
  caseName: string;
  choice: FrameChoice;
  /** The regions as they were last saved, in JSON. */
  saved: string;
  /** On the screen, but not yet added. */
  selection: Selected | null;
  corners: Place[];
}
