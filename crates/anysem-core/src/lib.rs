//! A fair async semaphore and mutex for any executor.
#![no_std]
