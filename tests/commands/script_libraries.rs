//! The Lua libraries that Redis bundles.

use crate::transcript::transcript;

#[test]
fn cjson() {
    transcript(
        r#"
        EVAL "return cjson.encode({})" 0                                    => "{}"
        EVAL "return cjson.encode({1, 0.1, 1e100, 1/3, 2^53, true, cjson.null})" 0 => "[1,0.1,1e+100,0.33333333333333,9.007199254741e+15,true,null]"
        EVAL "return cjson.encode({[1]=1, [3]=3})" 0                        => "[1,null,3]"
        EVAL "return cjson.encode({[50]=1})" 0                              => -ERR ...excessively sparse array...
        EVAL "return cjson.encode(0/0)" 0                                   => -ERR ...must not be NaN or Inf...
        EVAL "return cjson.encode(cjson.decode(ARGV[1])) == ARGV[1]" 0 '{"a":["\/\n\u0001\"",{"b":-1.5e-07}]}' => :1
        EVAL "return cjson.decode(ARGV[1])" 0 '"\ud83d\ude00"'              => "\xf0\x9f\x98\x80"
        EVAL "return cjson.decode('[1 2]')" 0                               => -ERR ...Expected comma or array end but found T_NUMBER at character 4...
        EVAL "local json = cjson.new() json.decode_array_with_array_mt(true) return {json.encode(json.decode('[]')), cjson.encode(cjson.decode('[]'))}" 0 => *["[]", "{}"]
        "#,
    );
}

#[test]
fn cmsgpack() {
    transcript(
        r#"
        EVAL "return cmsgpack.unpack(cmsgpack.pack({5, 'x', {6}}))" 0        => *[:5, "x", *[:6]]
        EVAL "return cmsgpack.pack({n=300}, -129, 1.5)" 0                    => "\x81\xa1n\xcd\x01,\xd1\xff\x7f\xca?\xc0\x00\x00"
        EVAL "return {cmsgpack.unpack_limit(cmsgpack.pack(1, 2, 3), 2)}" 0   => *[:2, :1, :2]
        EVAL "return cmsgpack.unpack(ARGV[1])" 0 "\xdd\xff\xff\xff\xff"      => -ERR ...Missing bytes in input...
        EVAL "return cmsgpack.unpack(ARGV[1])" 0 "\x81\xc0\x01"              => -ERR table index is nil ...
        EVAL "for e = 0, 63 do for _, n in ipairs{2^e, 2^e - 1, -2^e, -2^e - 1} do assert(cmsgpack.unpack(cmsgpack.pack(n)) == n) end end" 0
        "#,
    );
}

#[test]
fn bit_and_struct() {
    transcript(
        r#"
        EVAL "return {bit.bxor(12, 10), bit.lshift(1, 31), bit.arshift(-8, 1), bit.tohex(255, -4)}" 0 => *[:6, :-2147483648, :-4, "00FF"]
        EVAL "return struct.pack('>I2', 16706)" 0                            => "AB"
        EVAL "return {struct.unpack('<i3bc0s', struct.pack('<i3bc0s', -2, 2, 'ab', 'c'))}" 0 => *[:-2, "ab", "c", :9]
        EVAL "return struct.size('!bdc3x')" 0                                => :20
        EVAL "return struct.unpack('i', 'a')" 0                              => -ERR ...data string too short...
        "#,
    );
}

#[test]
fn a_seed_gives_the_numbers_that_it_gives_in_redis() {
    transcript(
        r#"EVAL "math.randomseed(10) return {math.random(1e6), math.random(1, 1e6)}" 0 => *[:878852, :795807]"#,
    );
}
