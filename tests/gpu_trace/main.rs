//! CUDA tracing, against a strict test CUPTI that is built from the headers of CUDA 12 and of 13.
//! `scripts/gpu-trace` checks it on a real GPU.

mod control;
mod graphs;
mod injection;
mod memory;
mod rig;
#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code)]
#[path = "../gpu_timing/rig.rs"]
mod timing_rig;
mod work;
