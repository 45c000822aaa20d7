module Accelerate.Monitor.Gpu.Events () where
