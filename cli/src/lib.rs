//! Run HIP programs built for AMD GPUs on any machine.
