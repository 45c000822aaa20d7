module Accelerate.Monitor.Gpu.Timing () where
