module Data.Array.Accelerate.Debug.Internal (module Hooks, hasFlags) where

import Data.Array.Accelerate.Debug.Internal.Profile as Hooks
import Data.Array.Accelerate.Debug.Internal.Tracy as Hooks

foreign import ccall unsafe "stand_in_has_flags" hasFlags :: IO Bool
