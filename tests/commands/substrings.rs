//! Parts of strings, and their common subsequences.

use crate::transcript::transcript;

#[test]
fn getrange_clamps_both_ends() {
    transcript(
        r#"
        SET k 1234567
        GETRANGE k 1 -2                      => "23456"
        SUBSTR k -3 9223372036854775807      => "567"
        GETRANGE k -9223372036854775808 -50  => "1"
        GETRANGE k -50 -60                   => ""
        GETRANGE k 4 2                       => ""
        GETRANGE k 7 9                       => ""
        GETRANGE none 0 -1                   => ""
        GETRANGE none 0 x                    => -ERR value is not an integer or out of range
    "#,
    );
}

#[test]
fn edits_pad_with_zeros_and_keep_the_deadline() {
    transcript(
        r#"
        SET n 12 PX 900
        APPEND n 3           => :3
        INCR n               => :124
        SETRANGE n 0 9       => :3
        SETRANGE n 5 z       => :6
        SETRANGE n 99 ""     => :6
        SETRANGE none 99 ""  => :0
        APPEND empty ""      => :0
        @restart
        MGET n none empty    => *["924\x00\x00z", $-1, ""]
        PTTL n               => :900
        STRLEN n             => :6
        STRLEN none          => :0
    "#,
    );
}

#[test]
fn a_string_grows_up_to_the_longest_argument() {
    transcript(
        r#"
        CONFIG SET proto-max-bulk-len 1mb
        SETRANGE k 1048573 ab             => :1048575
        APPEND k cd                       => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        APPEND k c                        => :1048576
        SETRANGE k 9223372036854775807 a  => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        SETRANGE new 1048576 a            => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        SETRANGE k -1 a                   => -ERR offset is out of range
        GETRANGE k -4 -1                  => "\x00abc"
        GETRANGE k 6 -1                   => "\x00...(1048570 bytes)
        EXISTS new                        => :0
    "#,
    );
}

#[test]
fn lcs_gives_the_subsequence_its_length_or_its_runs() {
    transcript(
        r#"
        MSET a xxslab-line b slabs+lane
        LCS a b                    => "slablne"
        LCS a none                 => ""
        LCS a b LEN                => :7
        LCS a b IDX MINMATCHLEN 3  => *["matches", *[*[*[:2, :5], *[:0, :3]]], "len", :7]
        LCS a b LEN IDX            => -ERR If you want both the length and indexes, please just use IDX.
        LCS a b MINMATCHLEN        => -ERR syntax error
        SETRANGE long 20000 x
        LCS long long              => -ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len
        HELLO 3
        LCS b b IDX WITHMATCHLEN   => %["matches", *[*[*[:0, :9], *[:0, :9], :10]], "len", :10]
    "#,
    );
}
