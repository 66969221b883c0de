"""Jobs on files: classifying, replaying and exporting."""
