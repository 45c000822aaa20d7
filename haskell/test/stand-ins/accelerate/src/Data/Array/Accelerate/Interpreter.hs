{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

module Data.Array.Accelerate.Interpreter (run, run1, runN) where

import Data.Array.Accelerate.Array.Data (onHost)
import Data.Array.Accelerate.Sugar.Array (Arrays, arrayData)
import Data.Array.Accelerate.Trafo.Sharing
import System.IO.Unsafe (unsafeInterleaveIO, unsafePerformIO)

-- Each array waits until it is needed.
interpret :: Acc a -> a
interpret program = unsafePerformIO (runOn program (Machine (mapM_ (onHost . arrayData)) unsafeInterleaveIO))

run :: Arrays a => Acc a -> a
run = interpret

run1 :: Arrays b => (Acc a -> Acc b) -> a -> b
run1 = runN

runN :: forall f. Afunction f => f -> AfunctionR f
runN = applying interpret (afunctionRepr @f)
