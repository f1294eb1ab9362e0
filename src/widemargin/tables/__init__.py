"""From a raw table to features and back, and the job of training on one."""
