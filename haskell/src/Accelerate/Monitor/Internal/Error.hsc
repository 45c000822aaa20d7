-- | Failures of the C ABI, as exceptions.
module Accelerate.Monitor.Internal.Error
  ( MonitorError (..)
  , ErrorKind (..)
  , CError
  , checked
  , attempt
  , errorKindOf
  , failWith
  ) where

import Accelerate.Monitor.Internal.Runtime ()
import Accelerate.Monitor.Internal.Text (peekUtf8)
import Control.Exception (Exception, throwIO)
import Foreign
import Foreign.C (CSize)

#include "accmon.h"

-- | Why a call failed. Hooks, labels and zones never throw this.
data MonitorError = MonitorError
  { errorKind :: !ErrorKind
  , errorVendorCode :: !Int32
  -- ^ The GPU vendor's own error code, or 0.
  , errorMessage :: !String
  }
  deriving (Eq)

instance Show MonitorError where
  show failure = "accelerate-monitor: " ++ errorMessage failure

instance Exception MonitorError

-- | The @ACCMON_ERROR_@ values of @accmon.h@.
data ErrorKind
  = BadArgument
  | -- | A vendor library, symbol, device or permission is missing.
    Unavailable
  | VendorError
  | OverLimit
  | NoMemory
  | TimedOut
  | InternalError
  | -- | A status that belongs to one of the GPU modules, which name it.
    OtherStatus !Int32
  deriving (Eq, Show)

-- | @accmon_error_t@.
data CError

-- | Makes a call that takes an @accmon_error_t *@ and returns a status, and throws if it fails.
checked :: (Ptr CError -> IO Int32) -> IO ()
checked call = attempt call >>= either throwIO pure
{-# INLINE checked #-}

attempt :: (Ptr CError -> IO Int32) -> IO (Either MonitorError ())
attempt call = allocaBytes #{size accmon_error_t} $ \failure -> do
  #{poke accmon_error_t, size} failure (#{size accmon_error_t} :: CSize)
  #{poke accmon_error_t, vendor_code} failure (0 :: Int32)
  #{poke accmon_error_t, message} failure (0 :: Word8)
  status <- call failure
  if status == #{const ACCMON_OK} then pure (Right ()) else Left <$> peekError status failure
{-# INLINE attempt #-}

peekError :: Int32 -> Ptr CError -> IO MonitorError
peekError status failure = do
  vendorCode <- #{peek accmon_error_t, vendor_code} failure
  message <- peekUtf8 (#{ptr accmon_error_t, message} failure)
  pure (MonitorError kind vendorCode (if null message then show kind else message))
  where
    kind = errorKindOf status

errorKindOf :: Int32 -> ErrorKind
errorKindOf status = case status of
  #{const ACCMON_ERROR_BAD_ARGUMENT} -> BadArgument
  #{const ACCMON_ERROR_UNAVAILABLE} -> Unavailable
  #{const ACCMON_ERROR_VENDOR} -> VendorError
  #{const ACCMON_ERROR_OVER_LIMIT} -> OverLimit
  #{const ACCMON_ERROR_NO_MEMORY} -> NoMemory
  #{const ACCMON_ERROR_TIMEOUT} -> TimedOut
  #{const ACCMON_ERROR_INTERNAL} -> InternalError
  _ -> OtherStatus status

failWith :: ErrorKind -> String -> IO a
failWith kind = throwIO . MonitorError kind 0
