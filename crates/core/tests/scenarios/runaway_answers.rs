//! Answers and lists that never end.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use hermes_issues_core::HttpTransport;
use hermes_issues_core::edges::{HttpRequest, Transport};
use hermes_issues_core::error::Code;

use crate::harness::*;

const MIB: usize = 1 << 20;

#[test]
fn a_body_past_the_limit_is_refused_and_not_read_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/user", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").unwrap();
        (0..200).take_while(|_| stream.write_all(&vec![b' '; MIB]).is_ok()).count()
    });
    let request = HttpRequest {
        method: http::Method::GET,
        url: url.parse().unwrap(),
        headers: http::HeaderMap::new(),
        body: None,
        timeout: Duration::from_secs(60),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let error = runtime.block_on(HttpTransport::default().send(request)).map(|answer| answer.status).unwrap_err();
    drop(runtime);
    assert!(error.code == Code::Unavailable && error.message.contains("32 MiB"), "{error}");
    assert!(server.join().unwrap() < 100);
}

#[test]
fn a_list_that_leads_back_to_a_page_ends_at_the_first_repeat() {
    for circle in [vec!["a"], vec!["a", "b", "c"]] {
        let github = Scenario::with_issues(0);
        let leading_to = |page| answer(json!([])).header("link", format!("<?page={page}>; rel=\"next\""));
        circle.iter().for_each(|page| github.once("GET /issues", leading_to(page)));
        github.always("GET /issues", leading_to(&"a"));
        let traffic = github.traffic(|| {
            assert_has(
                github.profile().agent().claim_with(json!({})).fails("unavailable"),
                &["a page that it has shown"],
            );
        });
        assert_eq!(traffic.requests, circle.len() + 2);
    }
}
