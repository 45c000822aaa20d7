-- | Failures of the C ABI, as exceptions.
module Accelerate.Monitor.Internal.Error
  ( MonitorError (..)
  , ErrorKind (..)
  , CError
  , checked
  , attempt
  , failWith
  ) where

import Accelerate.Monitor.Internal.Runtime ()
import Accelerate.Monitor.Internal.Text (peekUtf8)
import Control.Exception (Exception, throwIO)
import Foreign
import Foreign.C (CSize)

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
attempt call = allocaBytes errorSize $ \failure -> do
  pokeByteOff failure 0 (fromIntegral errorSize :: CSize)
  pokeByteOff failure vendorCodeOffset (0 :: Int32)
  pokeByteOff failure messageOffset (0 :: Word8)
  status <- call failure
  if status == 0 then pure (Right ()) else Left <$> peekError status failure
{-# INLINE attempt #-}

peekError :: Int32 -> Ptr CError -> IO MonitorError
peekError status failure = do
  vendorCode <- peekByteOff failure vendorCodeOffset
  message <- peekUtf8 (failure `plusPtr` messageOffset)
  pure (MonitorError kind vendorCode (if null message then show kind else message))
  where
    kind = case status of
      1 -> BadArgument
      2 -> Unavailable
      3 -> VendorError
      4 -> OverLimit
      5 -> NoMemory
      6 -> TimedOut
      7 -> InternalError
      _ -> OtherStatus status

vendorCodeOffset, messageOffset, errorSize :: Int
vendorCodeOffset = sizeOf (0 :: CSize) + 4
messageOffset = vendorCodeOffset + 4
errorSize = messageOffset + 496

failWith :: ErrorKind -> String -> IO a
failWith kind = throwIO . MonitorError kind 0
