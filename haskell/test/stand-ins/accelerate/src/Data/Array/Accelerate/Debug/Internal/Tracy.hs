{-# LANGUAGE CPP #-}
{-# LANGUAGE TemplateHaskell #-}

module Data.Array.Accelerate.Debug.Internal.Tracy (tracyAlloc) where

import Foreign (Ptr)
import Foreign.C

#ifdef ACCELERATE_TRACY
import Language.Haskell.TH.Syntax (ForeignSrcLang (LangCxx), addForeignFilePath)

foreign import ccall unsafe "___tracy_emit_memory_alloc_named" tracyAlloc :: Ptr a -> CSize -> CInt -> CString -> IO ()

do
  addForeignFilePath LangCxx "cbits/TracyClient.cpp"
  pure []
#else
tracyAlloc :: Ptr a -> CSize -> CInt -> CString -> IO ()
tracyAlloc _ _ _ _ = pure ()
#endif
