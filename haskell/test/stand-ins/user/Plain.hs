module Main (main) where

import Control.Exception (evaluate)
import Control.Monad (void)
import Data.Array.Accelerate.Debug.Internal (hasFlags)
import Data.Array.Accelerate.Interpreter (run)
import Data.Array.Accelerate.Trafo.Sharing (from)

main :: IO ()
main = hasFlags >> void (evaluate (run (from [] 2000)))
