//! The memory that the client shares with the wrapper: a named file mapping.

use super::own;
use crate::init_data;
use std::os::windows::io::AsRawHandle;
use std::sync::atomic::{AtomicU8, Ordering};
use windows_sys::Win32::System::Memory::{FILE_MAP_ALL_ACCESS, MapViewOfFile, OpenFileMappingW};

/// The client makes eight mailboxes of 1 KiB.
const SHARED_BYTES: usize = 8 << 10;

pub(crate) struct SharedMemory(&'static [AtomicU8; SHARED_BYTES]);

impl SharedMemory {
    pub(crate) fn open() -> Option<SharedMemory> {
        let name = init_data::field(init_data::CHANNEL_FIELD)?;
        // A client that is installed as a service uses the global name, and others the name in their own session.
        // That one comes first, because a service on the same computer numbers its channels in the same way.
        let mapping = ["", "Global\\"].iter().find_map(|namespace| {
            let name: Vec<_> = format!("{namespace}shm_{name}\0").encode_utf16().collect();
            // SAFETY: the name ends with a zero, and the call returns a new handle.
            unsafe { own(OpenFileMappingW(FILE_MAP_ALL_ACCESS, 0, name.as_ptr())) }.ok()
        })?;
        // SAFETY: the view has this size or is null. It outlasts the handle, is never unmapped, and is only used
        // atomically.
        unsafe {
            let view = MapViewOfFile(mapping.as_raw_handle(), FILE_MAP_ALL_ACCESS, 0, 0, SHARED_BYTES);
            view.Value.cast::<[AtomicU8; SHARED_BYTES]>().as_ref().map(SharedMemory)
        }
    }

    pub(crate) fn read(&self, offset: usize, bytes: &mut [u8]) -> Option<()> {
        let shared = self.0.get(offset..offset + bytes.len())?;
        bytes.iter_mut().zip(shared).for_each(|(byte, shared)| *byte = shared.load(Ordering::Acquire));
        Some(())
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        let shared = self.0.get(offset..offset + bytes.len())?;
        bytes.iter().zip(shared).for_each(|(&byte, shared)| shared.store(byte, Ordering::Release));
        Some(())
    }
}
