// What the console reads of GET /v1/navigation.

type Pixel = [number, number];

interface State {
  registered: boolean;
}

interface Overview {
  registration: {
    surface: string;
    surface_kind: string;
    tracked: boolean;
    accuracy: { error_mm: number; error_bound_mm: number; sideways_error_mm: number } | null;
  } | null;
  reason: string | null;
  has_camera: boolean;
  has_surface: boolean;
  pointer: {
    resting: boolean;
    pixel: Pixel | null;
    answer: {
      status: string;
      tissue: string | null;
      surface_distance_mm: number | null;
      tumour_distance_mm: number | null;
      plan_depth_mm: number | null;
      earlier: { tissue: string; age_ms: number } | null;
    } | null;
  } | null;
  pairs: { pixel: Pixel | null; touched: boolean }[];
  sweep: { points: number; pixels: Pixel[] } | null;
  plan: { volume_ml: number; depth_mm: number | null; contours: { depth_mm: number | null; pixels: Pixel[] }[] } | null;
  simulated: boolean;
}
