module Accelerate.Monitor.Gpu.Counters () where
