-- | Device counters: whether a GPU was busy, and on what.
--
-- > chooseCounters "cuda0" ["dram_read_bytes", "watts_each = power_watts / sm_count"]
-- > records <- withCounting (work >> readCounters 0)
--
-- There is one service in a process. Every call throws 'MonitorError' when it fails, and
-- 'counterProblem' tells the service's own failures apart. Without @-threaded@, a call that waits
-- holds up every Haskell thread.
module Accelerate.Monitor.Gpu.Counters
  ( -- * Listing
    Device (..)
  , listDevices
  , DeviceCounter (..)
  , CounterKind (..)
  , listCounters

    -- * Starting and stopping
  , chooseCounters
  , startCounting
  , awaitCounting
  , stopCounting
  , withCounting
  , finaliseCounting
  , CountingState (..)
  , countingState

    -- * Reading
  , Record (..)
  , Reading (..)
  , readCounters
  , Instance (..)
  , readInstances
  , requestRead
  , takeRecords

    -- ** Into an array of your own
  , RecordArray
  , newRecordArray
  , readCountersInto
  , recordAt

    -- * Failures
  , MonitorError (..)
  , ErrorKind (..)
  , CounterProblem (..)
  , counterProblem
  ) where

import Accelerate.Monitor.Internal.Error
import Accelerate.Monitor.Internal.Text (peekUtf8, withUtf8)
import Control.Exception (bracket_, throwIO)
import Control.Monad (unless)
import Data.List (intercalate)
import Foreign
import Foreign.C (CSize (..), CString)

#include "accmon.h"

-- | A GPU.
data Device = Device
  { deviceName :: !String
  -- ^ Such as @cuda0@, @hip0@ or @ze0@.
  , deviceModel :: !String
  }
  deriving (Eq, Show)

-- | Something that a device can count.
data DeviceCounter = DeviceCounter
  { deviceCounterName :: !String
  , deviceCounterKind :: !CounterKind
  , deviceCounterDescription :: !String
  , deviceCounterBackEnd :: !String
  -- ^ As @accmon doctor@ calls it; empty for a constant.
  }
  deriving (Eq, Show)

-- | What a counter's value stands for.
data CounterKind
  = -- | The value now, or over the recent past.
    Level
  | -- | The sum since the start.
    Total
  | Constant !Double
  | -- | Worked out from others.
    Derived
  deriving (Eq, Show)

-- | The service's state, which decides the calls that it takes.
data CountingState
  = Disabled
  | Enabled
  | -- | During a start, stop or read.
    Locked
  | Exited
  deriving (Eq, Show, Enum, Bounded)

-- | One counter of one read.
data Record = Record
  { recordDevice :: !String
  , recordCounter :: !String
  , recordTag :: !Word64
  -- ^ What was given for this read.
  , recordTime :: !Word64
  -- ^ Nanoseconds on @CLOCK_MONOTONIC@.
  , recordReading :: !Reading
  }
  deriving (Eq, Show)

-- | One of the units of hardware that a counter is added up over.
data Instance = Instance
  { instanceNumber :: !Int
  -- ^ Within its counter, from 0.
  , instanceVendorId :: !Word64
  -- ^ A @rocprofiler_counter_instance_id_t@, or the number of a Sysman memory module.
  }
  deriving (Eq, Show)

-- | A counter's value, or why it has none.
data Reading
  = Value !Double
  | -- | A later read will have a value.
    NotYet !String
  | -- | Counting stopped before this asynchronous read was made.
    Cancelled
  | -- | The cause, and the cure if there is one.
    Missing !String
  deriving (Eq, Show)

-- | The failures that are the service's own.
data CounterProblem
  = -- | The call cannot be made in this state.
    WrongState !CountingState
  | UnknownDevice
  | UnknownCounter
  | BadExpression
  | ShortArray
  | BufferFull
  deriving (Eq, Show)

-- | 'Nothing' for a failure of any other kind, such as the vendor's.
counterProblem :: MonitorError -> Maybe CounterProblem
counterProblem failure = case errorKind failure of
  OtherStatus status -> lookup status problems
  _ -> Nothing
  where
    problems =
      [ (#{const ACCMON_ERROR_COUNTERS_DISABLED}, WrongState Disabled)
      , (#{const ACCMON_ERROR_COUNTERS_ENABLED}, WrongState Enabled)
      , (#{const ACCMON_ERROR_COUNTERS_LOCKED}, WrongState Locked)
      , (#{const ACCMON_ERROR_COUNTERS_EXITED}, WrongState Exited)
      , (#{const ACCMON_ERROR_UNKNOWN_DEVICE}, UnknownDevice)
      , (#{const ACCMON_ERROR_UNKNOWN_COUNTER}, UnknownCounter)
      , (#{const ACCMON_ERROR_BAD_EXPRESSION}, BadExpression)
      , (#{const ACCMON_ERROR_SHORT_ARRAY}, ShortArray)
      , (#{const ACCMON_ERROR_BUFFER_FULL}, BufferFull)
      ]

-- | Throws 'Unavailable', with each vendor's cause, if there is none.
listDevices :: IO [Device]
listDevices = rows #{size accmon_device_t} 16 c_listDevices $ \row ->
  Device <$> text (#{ptr accmon_device_t, name} row) <*> text (#{ptr accmon_device_t, model} row)

-- | NVIDIA's own metrics are among them once CUDA is initialised. For AMD's, call this or
-- 'chooseCounters' before the first HIP call.
listCounters :: String -> IO [DeviceCounter]
listCounters device = withUtf8 device $ \name ->
  rows #{size accmon_device_counter_t} 64 (c_listCounters name) $ \row ->
    DeviceCounter
      <$> text (#{ptr accmon_device_counter_t, name} row)
      <*> (kindOf <$> #{peek accmon_device_counter_t, kind} row <*> #{peek accmon_device_counter_t, value} row)
      <*> text (#{ptr accmon_device_counter_t, description} row)
      <*> text (#{ptr accmon_device_counter_t, back_end} row)

kindOf :: Int32 -> Double -> CounterKind
kindOf kind value
  | kind == #{const ACCMON_DEVICE_COUNTER_LEVEL} = Level
  | kind == #{const ACCMON_DEVICE_COUNTER_TOTAL} = Total
  | kind == #{const ACCMON_DEVICE_COUNTER_CONSTANT} = Constant value
  | otherwise = Derived

-- | Chooses what a device counts from the next start on: names, expressions and definitions such as
-- @gib = memory_used_bytes / 1073741824@. With none, the device is skipped.
chooseCounters :: String -> [String] -> IO ()
chooseCounters device counters =
  withUtf8 device $ \name ->
    withUtf8 (intercalate ", " counters) $ \set -> checked (c_choose name set nullPtr)

-- | Counters that need a GPU runtime which the program has not started begin when it does.
startCounting :: IO ()
startCounting = checked c_start

-- | Waits for at most so many milliseconds, and says whether every counter has begun. If a start
-- that was deferred has failed, this throws why.
awaitCounting :: Int -> IO Bool
awaitCounting patience = attempt (c_waitStarted (milliseconds patience)) >>= either late (\() -> pure True)
  where
    late failure = False <$ unless (errorKind failure == TimedOut) (throwIO failure)

-- | Stopping twice is fine. Asynchronous reads that have not begun arrive 'Cancelled'.
stopCounting :: IO ()
stopCounting = checked c_stop

-- | Counts while the action runs, and stops even if it throws.
withCounting :: IO a -> IO a
withCounting = bracket_ startCounting stopCounting

-- | Waits for what is in flight, and refuses every call from then on. Exit does this by itself.
finaliseCounting :: IO ()
finaliseCounting = checked c_finalise

-- | Works in every state.
countingState :: IO CountingState
countingState = stateOf <$> c_state
  where
    stateOf :: Int32 -> CountingState
    stateOf #{const ACCMON_COUNTERS_DISABLED} = Disabled
    stateOf #{const ACCMON_COUNTERS_ENABLED} = Enabled
    stateOf #{const ACCMON_COUNTERS_LOCKED} = Locked
    stateOf _ = Exited

-- | Reads every chosen counter, and marks the records with a tag.
readCounters :: Word64 -> IO [Record]
readCounters tag = rows recordSize 32 (c_read tag) peekRecord

-- | Like 'readCounters', with a record for each hardware instance instead of their sum. An expression,
-- a counter with no value and one whose vendor gives no instances have one record, with 'Nothing'.
readInstances :: Word64 -> IO [(Maybe Instance, Record)]
readInstances tag = rows #{size accmon_device_instance_t} 1024 (c_readInstances tag) $ \row -> do
  number <- #{peek accmon_device_instance_t, instance} row :: IO Int64
  unit <- Instance (fromIntegral number) <$> #{peek accmon_device_instance_t, vendor_instance} row
  record <-
    Record
      <$> text (#{ptr accmon_device_instance_t, device} row)
      <*> text (#{ptr accmon_device_instance_t, counter} row)
      <*> #{peek accmon_device_instance_t, tag} row
      <*> #{peek accmon_device_instance_t, time_ns} row
      <*> peekReading
        (#{ptr accmon_device_instance_t, status} row)
        (#{ptr accmon_device_instance_t, value} row)
        (#{ptr accmon_device_instance_t, cause} row)
  pure (if number < 0 then Nothing else Just unit, record)

-- | Asks for a read and returns at once. 'takeRecords' gives the result.
requestRead :: Word64 -> IO ()
requestRead = checked . c_readAsync

-- | Takes the records of asynchronous reads, oldest first. If there is none but a read is on its
-- way, waits for that for at most so many milliseconds.
takeRecords :: Int -> IO [Record]
takeRecords patience = do
  let batch = 256
  taken <- rows recordSize batch (c_take (milliseconds patience)) peekRecord
  if length taken < batch then pure taken else (taken ++) <$> takeRecords 0

-- | Room for the records of a read, to use again and again.
data RecordArray = RecordArray !Int !(ForeignPtr ()) !(ForeignPtr CSize)

-- | With room for this many records: one for each chosen counter of each device.
newRecordArray :: Int -> IO RecordArray
newRecordArray capacity
  | capacity < 0 || capacity > 2 ^ (20 :: Int) = failWith BadArgument "an array holds 0 to 1,048,576 records"
  | otherwise = do
      count <- mallocForeignPtr
      withForeignPtr count (`poke` 0)
      records <- mallocForeignPtrBytes (capacity * recordSize)
      pure (RecordArray capacity records count)

-- | Like 'readCounters', but builds no records, and gives their number.
readCountersInto :: RecordArray -> Word64 -> IO Int
readCountersInto (RecordArray capacity records count) tag =
  withForeignPtr records $ \array -> withForeignPtr count $ \filled -> do
    outcome <- attempt (c_read tag array (fromIntegral recordSize) (fromIntegral capacity) filled)
    either (\failure -> poke filled 0 >> throwIO failure) (\() -> fromIntegral <$> peek filled) outcome

-- | A record of the latest read into the array, counting from 0.
recordAt :: RecordArray -> Int -> IO Record
recordAt (RecordArray capacity records count) index = do
  filled <- withForeignPtr count peek
  unless (0 <= index && index < min capacity (fromIntegral filled)) $
    failWith BadArgument ("the latest read has no record " ++ show index)
  withForeignPtr records $ \array -> peekRecord (array `plusPtr` (index * recordSize))

recordSize :: Int
recordSize = #{size accmon_device_record_t}

peekRecord :: Ptr () -> IO Record
peekRecord row =
  Record
    <$> text (#{ptr accmon_device_record_t, device} row)
    <*> text (#{ptr accmon_device_record_t, counter} row)
    <*> #{peek accmon_device_record_t, tag} row
    <*> #{peek accmon_device_record_t, time_ns} row
    <*> peekReading
      (#{ptr accmon_device_record_t, status} row)
      (#{ptr accmon_device_record_t, value} row)
      (#{ptr accmon_device_record_t, cause} row)

peekReading :: Ptr Int32 -> Ptr Double -> Ptr CString -> IO Reading
peekReading status value cause = peek status >>= reading
  where
    reading :: Int32 -> IO Reading
    reading #{const ACCMON_OK} = Value <$> peek value
    reading #{const ACCMON_ERROR_NOT_YET} = NotYet <$> text cause
    reading #{const ACCMON_ERROR_READ_CANCELLED} = pure Cancelled
    reading _ = Missing <$> text cause

text :: Ptr CString -> IO String
text field = peek field >>= peekUtf8

milliseconds :: Int -> Word32
milliseconds = fromIntegral . max 0 . min (fromIntegral (maxBound :: Word32))

-- | An array, the size of an element, the capacity, and where the count goes.
type Fill = Ptr () -> CSize -> CSize -> Ptr CSize -> Ptr CError -> IO Int32

-- | Makes a call that fills an array, and again with a longer one if that is too short.
rows :: Int -> Int -> Fill -> (Ptr () -> IO a) -> IO [a]
rows size capacity fill peekRow =
  allocaBytes (size * capacity) $ \array -> with 0 $ \filled -> do
    outcome <- attempt (fill array (fromIntegral size) (fromIntegral capacity) filled)
    count <- fromIntegral <$> peek filled
    case outcome of
      Right () -> mapM (\index -> peekRow (array `plusPtr` (index * size))) [0 .. count - 1]
      Left failure
        | counterProblem failure == Just ShortArray -> rows size count fill peekRow
        | otherwise -> throwIO failure

-- These are safe calls, because a vendor's library may take a second.
foreign import ccall "accmon_devices_list" c_listDevices :: Fill
foreign import ccall "accmon_device_counters_list" c_listCounters :: CString -> Fill
foreign import ccall "accmon_device_counters_choose" c_choose :: CString -> CString -> Ptr CSize -> Ptr CError -> IO Int32
foreign import ccall "accmon_device_counters_start" c_start :: Ptr CError -> IO Int32
foreign import ccall "accmon_device_counters_wait_started" c_waitStarted :: Word32 -> Ptr CError -> IO Int32
foreign import ccall "accmon_device_counters_stop" c_stop :: Ptr CError -> IO Int32
foreign import ccall "accmon_device_counters_finalise" c_finalise :: Ptr CError -> IO Int32
foreign import ccall "accmon_device_counters_state" c_state :: IO Int32
foreign import ccall "accmon_device_counters_read" c_read :: Word64 -> Fill
foreign import ccall "accmon_device_counters_read_instances" c_readInstances :: Word64 -> Fill
foreign import ccall "accmon_device_counters_read_async" c_readAsync :: Word64 -> Ptr CError -> IO Int32
foreign import ccall "accmon_device_counters_take" c_take :: Word32 -> Fill
