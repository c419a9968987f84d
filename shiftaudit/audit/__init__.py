"""The steps of each job, shared by the command line and the flows."""
