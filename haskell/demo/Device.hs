-- | A device with little memory, managed as Accelerate manages a GPU's: arrays are
-- cached on it until they are the least recently used, and freed blocks wait in a
-- nursery. Its memory comes from @malloc@, so the demo runs anywhere.
module Device
  ( Device
  , newDevice
  , emptyNursery
  , Array
  , newArray
  , arrayFromList
  , freeArray
  , withHost
  , Access (..)
  , withDevice
  ) where

import Accelerate.Monitor
import Control.Exception (bracket_)
import Control.Monad (forM_, unless, when)
import Data.IORef
import Data.List (delete, find)
import Foreign hiding (newArray)
import GHC.Stack (HasCallStack, withFrozenCallStack)

data Device = Device
  { pool :: MemoryPool
  , nurseryPool :: MemoryPool
  , available :: IORef Int
  , nursery :: IORef [(Int, Ptr Double)]
  , cached :: IORef [Array]
  -- ^ Most recently used first.
  , pinned :: IORef [Array]
  -- ^ In use by a kernel.
  }

data Array = Array
  { name :: Label
  , bytes :: Int
  , host :: ForeignPtr Double
  , copy :: IORef (Maybe (Ptr Double))
  , newest :: IORef Side
  }

instance Eq Array where
  one == other = copy one == copy other

data Side = Neither | OnHost | OnDevice | Both deriving (Eq)

data Access = Read | Write | ReadWrite deriving (Eq)

newDevice :: String -> Int -> IO Device
newDevice deviceName capacity = do
  memory <- namedPool deviceName
  Device memory <$> nurseryOf memory <*> newIORef capacity <*> newIORef [] <*> newIORef [] <*> newIORef []

-- | An array of so many elements, with no contents yet.
newArray :: HasCallStack => String -> Int -> IO Array
newArray text count = withFrozenCallStack $ do
  let size = count * sizeOf (0 :: Double)
  storage <- withLabel text (mallocTrackedBytes size)
  Array (makeLabel text) size storage <$> newIORef Nothing <*> newIORef Neither

arrayFromList :: HasCallStack => String -> Int -> [Double] -> IO Array
arrayFromList text count values = withFrozenCallStack $ do
  array <- newArray text count
  withForeignPtr (host array) (`pokeArray` take count values)
  array <$ writeIORef (newest array) OnHost

freeArray :: Device -> Array -> IO ()
freeArray device array = do
  retire device array (recordFree (pool device))
  finalizeForeignPtr (host array)

withHost :: Array -> (Ptr Double -> IO a) -> IO a
withHost array use = download array >> withForeignPtr (host array) use

-- | Keeps an array on the device while a kernel uses it.
withDevice :: HasCallStack => Device -> Access -> Array -> (Ptr Double -> IO a) -> IO a
withDevice device access array kernel = do
  ptr <- readIORef (copy array) >>= maybe (withFrozenCallStack (place device array)) pure
  side <- readIORef (newest array)
  when (side == OnHost && access /= Write) $ upload array ptr
  when (access /= Read) $ writeIORef (newest array) OnDevice
  modifyIORef' (cached device) ((array :) . delete array)
  bracket_ (modifyIORef' (pinned device) (array :)) (modifyIORef' (pinned device) (delete array)) (kernel ptr)

upload :: Array -> Ptr Double -> IO ()
upload array ptr = withZone "upload" $ do
  withForeignPtr (host array) $ \source -> copyBytes ptr source (bytes array)
  recordCopyToDevice (bytes array)
  writeIORef (newest array) Both

download :: Array -> IO ()
download array = do
  side <- readIORef (newest array)
  resident <- readIORef (copy array)
  when (side == OnDevice) . forM_ resident $ \ptr -> withZone "download" $ do
    withForeignPtr (host array) $ \target -> copyBytes target ptr (bytes array)
    recordCopyFromDevice (bytes array)
    writeIORef (newest array) Both

-- | Takes a block from the nursery, else from the device; failing that, it makes room and tries again.
place :: HasCallStack => Device -> Array -> IO (Ptr Double)
place device array = do
  spares <- readIORef (nursery device)
  room <- readIORef (available device)
  case lookup size spares of
    Just ptr -> do
      writeIORef (nursery device) (delete (size, ptr) spares)
      recordFree (nurseryPool device) ptr
      adopt ptr
    Nothing
      | size <= room -> writeIORef (available device) (room - size) >> mallocBytes size >>= adopt
      | null spares -> evictOldest device size >> place device array
      | otherwise -> emptyNursery device >> place device array
  where
    size = bytes array
    adopt ptr = do
      recordAllocAs (name array) (pool device) ptr size
      ptr <$ writeIORef (copy array) (Just ptr)

emptyNursery :: Device -> IO ()
emptyNursery device = do
  recordDeviceGC
  clearPool (nurseryPool device)
  spares <- readIORef (nursery device)
  writeIORef (nursery device) []
  forM_ spares $ \(size, ptr) -> free ptr >> modifyIORef' (available device) (+ size)

evictOldest :: Device -> Int -> IO ()
evictOldest device wanted = do
  inUse <- readIORef (pinned device)
  oldest <- find (`notElem` inUse) . reverse <$> readIORef (cached device)
  case oldest of
    Nothing -> recordOutOfMemory (pool device) wanted >> ioError (userError "the device is full")
    Just array -> do
      download array
      retire device array $ \ptr -> recordEviction NotCopied (pool device) ptr (bytes array)
      side <- readIORef (newest array)
      unless (side == Neither) $ writeIORef (newest array) OnHost

-- | Moves an array's block to the nursery.
retire :: Device -> Array -> (Ptr Double -> IO ()) -> IO ()
retire device array report = do
  resident <- readIORef (copy array)
  forM_ resident $ \ptr -> do
    report ptr
    recordAllocAs (name array) (nurseryPool device) ptr (bytes array)
    modifyIORef' (nursery device) ((bytes array, ptr) :)
  writeIORef (copy array) Nothing
  modifyIORef' (cached device) (delete array)
