module Accelerate.Monitor.Gpu.Trace () where
