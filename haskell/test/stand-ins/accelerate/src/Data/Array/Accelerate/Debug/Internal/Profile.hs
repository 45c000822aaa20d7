{-# LANGUAGE TemplateHaskell #-}

module Data.Array.Accelerate.Debug.Internal.Profile
  ( local_memory_alloc
  , remote_memory_alloc
  , memcpy_to_remote
  , memcpy_from_remote
  , emit_remote_gc
  ) where

import Foreign (Int64, Ptr, peek, poke)
import Foreign.C (CString)
import Language.Haskell.TH.Syntax (ForeignSrcLang (LangC), addForeignFilePath)

{- HLINT ignore "Use camelCase" -}

foreign import ccall "&__total_bytes_allocated_local" allocated :: Ptr Int64

local_memory_alloc :: Ptr a -> Int -> IO ()
local_memory_alloc _ bytes = poke allocated . (+ fromIntegral bytes) =<< peek allocated

remote_memory_alloc :: CString -> Ptr a -> Int -> IO ()
remote_memory_alloc _ _ _ = pure ()

memcpy_to_remote :: Int -> IO ()
memcpy_to_remote _ = pure ()

memcpy_from_remote :: Int -> IO ()
memcpy_from_remote _ = pure ()

emit_remote_gc :: IO ()
emit_remote_gc = pure ()

[] <$ addForeignFilePath LangC "cbits/monitoring.c"
