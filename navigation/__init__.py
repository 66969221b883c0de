"""Where the picture lies in the patient. Geometry only: it knows nothing of servers."""
