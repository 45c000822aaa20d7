-- | Only reports, so with the flag off it needs no runtime.
module Main (main) where

import Accelerate.Monitor
import Accelerate.Monitor.Profile
import Accelerate.Monitor.Tracy
import Foreign

main :: IO ()
main = withLabel "label" . withZone "zone" $ do
  local_memory_alloc nullPtr 8000
  gpu <- namedPool "gpu0"
  recordAllocAs (makeLabel "weights") gpu nullPtr 1234
  emit_frame_mark nullPtr
  mallocTrackedBytes 0 >>= finalizeForeignPtr
  putStrLn "reported"
