//! Files at URLs, served by a small server on the loopback address.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::{Bench, data};

/// Serves one object by HEAD and ranged GET, as a web server or S3 does, and returns its address.
fn serve(path: &'static str, content: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten().take(200) {
            let request: Vec<String> =
                BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let range = request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let (start, end) =
                range.map_or((0, content.len() - 1), |(start, end)| (start.parse().unwrap(), end.parse().unwrap()));
            let found = request[0].split(' ').nth(1) == Some(path);
            let status = if !found {
                "404 Not Found"
            } else if range.is_some() {
                "206 Partial Content"
            } else {
                "200 OK"
            };
            let body = if found { &content[start..=end] } else { &[] };
            let headers = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nETag: \"1\"\r\nLast-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n\
                 Content-Range: bytes {start}-{end}/{}\r\nContent-Length: {}\r\n\r\n",
                content.len(),
                body.len()
            );
            let _ = connection
                .write_all(&[headers.as_bytes(), if request[0].starts_with("GET") { body } else { &[] }].concat());
        }
    });
    address
}

#[test]
fn an_object_imports_as_the_file_does_and_its_keys_stay_out_of_the_lake() {
    let address = serve("/bucket/small.vcf.gz", std::fs::read(data("fst/small.vcf.gz")).unwrap());
    let expected = Bench::small().counts();
    for url in [format!("{address}/bucket/small.vcf.gz"), "s3://bucket/small.vcf.gz".into()] {
        let bench = Bench::new();
        let mut import = bench.command(&["import", &url, "--popmap", &data("fst/small.popmap.tsv")]);
        // With an endpoint and static keys, the client asks nothing else.
        import.env_clear().env("AWS_ENDPOINT", &address).env("AWS_ALLOW_HTTP", "true").env("AWS_REGION", "test");
        let done = import.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "hush-hush").output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        assert!(bench.counts() == expected);
        assert!(!bench.read("lake/lake.json").contains("hush-hush"));
    }
    let done = Bench::new().attempt(&["import", &format!("{address}/bucket/small.vcf.gz?token=hush-hush")]);
    assert!(!done.status.success() && !String::from_utf8_lossy(&done.stderr).contains("hush-hush"));
}
