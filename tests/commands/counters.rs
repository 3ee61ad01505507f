//! Strings as numbers.

use crate::transcript::transcript;

#[test]
fn integers_stop_at_both_ends_of_64_bits() {
    transcript(
        r#"
        DECRBY n -9223372036854775808   => -ERR decrement would overflow
        EXISTS n                        => :0
        DECRBY n 9223372036854775807    => :-9223372036854775807
        DECR n                          => :-9223372036854775808
        DECR n                          => -ERR increment or decrement would overflow
        INCRBY top 9223372036854775807  => :9223372036854775807
        INCR top                        => -ERR increment or decrement would overflow
        MGET n top                      => *["-9223372036854775808", "9223372036854775807"]
        SET padded 01
        INCR padded                     => -ERR value is not an integer or out of range
    "#,
    );
}

#[test]
fn floats_have_the_digits_of_a_long_double() {
    transcript(
        r#"
        SET f 300 PX 900
        INCRBYFLOAT f 0.1      => "300.10000000000000001"
        INCRBYFLOAT g 0.1      => "0.1"
        INCRBYFLOAT g 0.2      => "0.3"
        INCRBYFLOAT big 1e20   => "100000000000000000000"
        INCRBYFLOAT big 8      => "100000000000000000008"
        INCRBYFLOAT f inf      => -ERR increment would produce NaN or Infinity
        INCRBYFLOAT f " 1"     => -ERR value is not a valid float
        @restart
        MGET f g               => *["300.10000000000000001", "0.3"]
        PTTL f                 => :900
        HELLO 3
        INCRBYFLOAT g 0.7      => "1"
        INCREX g BYFLOAT 0.25  => *[,1.25, ,0.25]
    "#,
    );
}

#[test]
fn increx_refuses_or_saturates_at_a_bound() {
    transcript(
        r#"
        INCREX n LBOUND 5                             => *[:0, :0]
        EXISTS n                                      => :0
        INCREX n BYINT 8 UBOUND 8                     => *[:8, :8]
        INCREX n UBOUND 8                             => *[:8, :0]
        INCREX n BYINT -20 LBOUND -2 SATURATE         => *[:-2, :-10]
        INCREX n BYINT -9223372036854775808 SATURATE  => *[:-9223372036854775808, :-9223372036854775806]
        INCREX n BYINT -1                             => *[:-9223372036854775808, :0]
        INCREX n LBOUND 5 SATURATE                    => -ERR applied increment would overflow
        INCREX f UBOUND 1.5 SATURATE BYFLOAT 2        => *["1.5", "1.5"]
        INCREX f BYFLOAT 0.1 UBOUND 1.5               => *["1.5", "0"]
        @restart
        MGET n f                                      => *["-9223372036854775808", "1.5"]
    "#,
    );
}

#[test]
fn increx_sets_a_deadline_only_when_it_counts() {
    transcript(
        r#"
        INCREX window PX 900 ENX        => *[:1, :1]
        @advance 100ms
        INCREX window PX 900 ENX        => *[:2, :1]
        INCREX window UBOUND 2 PERSIST  => *[:2, :0]
        INCREX window                   => *[:3, :1]
        INCREX lasting EX 5             => *[:1, :1]
        INCREX lasting PERSIST          => *[:2, :1]
        SET over 4
        INCREX over EXAT 1              => *[:5, :1]
        @restart
        PTTL window                     => :800
        PTTL lasting                    => :-1
        DBSIZE                          => :2
    "#,
    );
}

#[test]
fn increx_names_the_option_that_is_wrong() {
    transcript(
        r#"
        INCREX n BYINT 1.5           => -ERR Increment is not an integer or out of range
        INCREX n BYFLOAT inf         => -ERR BYFLOAT increment cannot be Infinity
        INCREX n UBOUND x BYFLOAT 1  => -ERR UBOUND is not a valid float
        INCREX n LBOUND 2 UBOUND 1   => -ERR LBOUND can\'t be greater than UBOUND
        INCREX n ENX                 => -ERR ENX flag requires an expiration
        INCREX n ENX PERSIST         => -ERR syntax error
        INCREX n EX 1 EX 1           => -ERR syntax error
        INCREX n BYINT 1 BYFLOAT 1   => -ERR syntax error
        EXISTS n                     => :0
    "#,
    );
}
