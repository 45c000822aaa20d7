{-# LANGUAGE CPP #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TemplateHaskellQuotes #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}

module Data.Array.Accelerate.LLVM.PTX where

import Control.Concurrent (forkFinally, newEmptyMVar, putMVar, takeMVar)
import Control.Exception (throwIO)
import Control.Monad (forM_)
import Data.Array.Accelerate.Array.Remote.LRU (bring)
import Data.Array.Accelerate.Array.Remote.Table (stable)
import Data.Array.Accelerate.Async (Async, async)
import Data.Array.Accelerate.Debug.Internal (memcpy_to_remote)
import Data.Array.Accelerate.LLVM.PTX.Context
import Data.Array.Accelerate.LLVM.PTX.State (createTarget)
import Data.Array.Accelerate.LLVM.PTX.Target
import Data.Array.Accelerate.Sugar.Array (Array (..), Arrays)
import Data.Array.Accelerate.Trafo.Sharing
import Data.Array.Accelerate.Type (float)
import Language.Haskell.TH (ExpQ, appE)
import System.IO.Unsafe (unsafePerformIO)

type Target = PTX

defaultTarget :: PTX
defaultTarget = unsafePerformIO (createTarget 0 "Stand-in" 10000)
{-# NOINLINE defaultTarget #-}

-- Arrays come to the device on a thread that knows nothing of the run.
execute :: PTX -> Acc a -> IO a
execute target program = withContext Context (runOn program (Machine elsewhere id))
  where
    elsewhere arrays = do
      outcome <- newEmptyMVar
      _ <- forkFinally (bringAll arrays) (putMVar outcome)
      takeMVar outcome >>= either throwIO pure
    bringAll arrays = forM_ arrays $ \(Array count array) -> do
      onDevice (bring (table target) (map (stable . arrayData) arrays) float array (4 * count)) target
      memcpy_to_remote 1

run :: Arrays a => Acc a -> a
run = unsafePerformIO . execute defaultTarget

runAsync :: Arrays a => Acc a -> IO (Async a)
runAsync = async . execute defaultTarget

runN :: forall f. Afunction f => f -> AfunctionR f
runN = applying (unsafePerformIO . execute defaultTarget) (afunctionRepr @f)

runNAsync :: RunAsync r => Program r -> r
runNAsync = start defaultTarget

runQ'_ :: ExpQ -> (ExpQ -> ExpQ) -> Int -> ExpQ
runQ'_ runner evaluator count = runner `appE` evaluator [|from [] count|]

#include "runs.inc"
