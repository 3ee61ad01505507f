//! Lua's string table, which keeps one copy of each string.
//!
//! Lua's own hashes at most 32 bytes of a string, so long ones that are nearly alike share a bucket, and
//! making `n` of them takes `n²` steps. This one hashes every byte.
//!
//! It defines the three symbols of Lua's `lstring.c`, so the linker leaves that file in its archive. Were it
//! ever taken too, the link would fail.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};

use super::layout::{SWEEPING_STRINGS, Text, WHITES, luaD_throw, luaM_realloc_, thread};
use super::{BYTES_PER_INSTRUCTION, Shared, charge};

/// Up to this length the hash is the one that Redis has, so that `pairs` and `cjson.encode` give a table's
/// keys in the same order. It takes a byte at a time, which is too slow for long strings.
const MAX_SHORT_LEN: usize = 64;

#[inline(always)]
fn hash(bytes: &[u8]) -> u32 {
    if bytes.len() > MAX_SHORT_LEN {
        return xxhash_rust::xxh3::xxh3_64(bytes) as u32;
    }
    let mix = |sum: u32, &byte: &u8| sum ^ (sum << 5).wrapping_add(byte.into()).wrapping_add(sum >> 2);
    bytes.iter().rfold(bytes.len() as u32, mix)
}

/// # Safety
/// `state` is a live thread, whose table has buckets.
#[inline(always)]
unsafe fn bucket(state: *mut lua_State, hash: u32) -> *mut *mut Text {
    // SAFETY: the caller's promise. The number of buckets is a power of two.
    unsafe {
        let global = (*thread(state)).global;
        (*global).buckets.add(hash as usize & ((*global).bucket_count as usize - 1))
    }
}

/// The one string with these bytes.
///
/// # Safety
/// `state` is a live thread. If allocations may be refused, this may raise an error.
#[inline]
pub unsafe fn intern(state: *mut lua_State, bytes: &[u8]) -> *mut Text {
    let hash = hash(bytes);
    // SAFETY: the caller's promise. A chain holds only strings that are not yet freed.
    unsafe {
        if bytes.len() > MAX_SHORT_LEN {
            charge(state, bytes.len() / BYTES_PER_INSTRUCTION);
        }
        let global = (*thread(state)).global;
        let (bucket, white) = (bucket(state, hash), (*global).current_white & WHITES);
        let mut known = *bucket;
        while !known.is_null() {
            if (*known).hash == hash && Text::bytes(known) == bytes {
                // One that awaits the sweep is spared.
                if (*known).marks & (white ^ WHITES) != 0 {
                    (*known).marks ^= WHITES;
                }
                return known;
            }
            known = (*known).next;
        }

        let len = bytes.len();
        let text = luaM_realloc_(state, null_mut(), 0, size_of::<Text>() + len + 1).cast::<Text>();
        text.write(Text {
            next: *bucket,
            kind: ffi::LUA_TSTRING as u8,
            marks: white,
            reserved_word: 0,
            hash,
            len,
        });
        let contents = text.add(1).cast::<u8>();
        contents.copy_from_nonoverlapping(bytes.as_ptr(), len);
        contents.add(len).write(0);
        *bucket = text;
        Shared::of(state).nursery.note(text);
        (*global).text_count += 1;
        if (*global).text_count > (*global).bucket_count as u32 {
            resize(state, (*global).bucket_count * 2);
        }
        text
    }
}

/// # Safety
/// `text` is in the table, nothing refers to it, and the collector is not sweeping.
#[inline]
pub unsafe fn free(state: *mut lua_State, text: *mut Text) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut link = bucket(state, (*text).hash);
        while *link != text {
            link = &raw mut (**link).next;
        }
        *link = (*text).next;
        (*(*thread(state)).global).text_count -= 1;
        luaM_realloc_(state, text.cast(), size_of::<Text>() + (*text).len + 1, 0);
    }
}

#[unsafe(export_name = "luaS_newlstr")]
unsafe extern "C-unwind" fn intern_for_lua(
    state: *mut lua_State,
    start: *const c_char,
    len: usize,
) -> *mut Text {
    // SAFETY: Lua passes `len` bytes, though perhaps a null pointer for none, and expects errors.
    unsafe { intern(state, if len == 0 { &[] } else { std::slice::from_raw_parts(start.cast(), len) }) }
}

#[cold]
#[unsafe(export_name = "luaS_resize")]
unsafe extern "C-unwind" fn resize(state: *mut lua_State, count: c_int) {
    let bytes_for = |count: c_int| count as usize * size_of::<*mut Text>();
    // SAFETY: `count` is a power of two. The allocation may raise an error, but nothing has changed by then.
    unsafe {
        let global = (*thread(state)).global;
        // The sweep keeps its place by bucket.
        if (*global).phase == SWEEPING_STRINGS {
            return;
        }
        let (old, old_count) = ((*global).buckets, (*global).bucket_count);
        (*global).buckets = luaM_realloc_(state, null_mut(), 0, bytes_for(count)).cast();
        (*global).buckets.write_bytes(0, count as usize);
        (*global).bucket_count = count;
        for at in 0..old_count as usize {
            let mut text = *old.add(at);
            while !text.is_null() {
                let first = bucket(state, (*text).hash).replace(text);
                text = std::mem::replace(&mut (*text).next, first);
            }
        }
        luaM_realloc_(state, old.cast(), bytes_for(old_count), 0);
    }
}

/// Nothing in the sandbox makes userdata, so no value has a finalizer.
#[unsafe(export_name = "luaS_newudata")]
unsafe extern "C-unwind" fn refuse_userdata(state: *mut lua_State, _: usize, _: *mut c_void) -> *mut c_void {
    // SAFETY: Lua expects this error of any allocation.
    unsafe { luaD_throw(state, ffi::LUA_ERRMEM) }
}

#[cfg(test)]
mod tests {
    use ahash::AHashSet;

    #[test]
    fn strings_that_differ_anywhere_spread_over_the_buckets() {
        for len in [8, 31, 32, 40, 64, 65, 200, 982] {
            for at in 0..=len - 4 {
                let mut text = vec![b'x'; len];
                let buckets: AHashSet<_> = (0..256)
                    .map(|id| {
                        text[at..at + 4].copy_from_slice(format!("{id:04}").as_bytes());
                        super::hash(&text) % 1024
                    })
                    .collect();
                assert!(buckets.len() > 128, "{} buckets for an id at {at} of {len}", buckets.len());
            }
        }
    }
}
