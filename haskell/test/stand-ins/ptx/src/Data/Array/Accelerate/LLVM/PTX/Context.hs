module Data.Array.Accelerate.LLVM.PTX.Context (Context (..), withContext) where

import Control.Concurrent (runInBoundThread)
import Control.Exception (mask_)

data Context = Context

withContext :: Context -> IO a -> IO a
withContext Context = runInBoundThread . mask_
