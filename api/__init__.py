"""The Python interface, which `import cortimap` exposes, and the jobs on files that the commands run."""
