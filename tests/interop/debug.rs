//! Client libraries test their parsers against `DEBUG PROTOCOL`.

use slabline_test_support::Launch;

#[test]
fn protocol_samples_are_the_bytes_of_redis() {
    let types = "string integer double bignum null array set map attrib push verbatim true false other";
    let requests: String = types.split(' ').map(|name| format!("DEBUG PROTOCOL {name}\r\n")).collect();
    let servers = [Launch::slabline(), Launch::peer("redis-server")]
        .map(|launch| launch.args(["--enable-debug-command", "yes"]).start());
    for version in [2, 3] {
        let [ours, theirs] = servers.each_ref().map(|server| {
            let mut client = server.connect();
            client.run(&format!("HELLO {version}"));
            client.write(format!("{requests}QUIT\r\n").as_bytes());
            client.read_to_close().escape_ascii().to_string()
        });
        assert_eq!(ours, theirs);
    }
}
