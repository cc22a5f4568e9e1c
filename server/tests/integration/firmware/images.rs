use reqwest::Method;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::*;

on_both_stacks!(a_published_image_never_changes);

async fn a_published_image_never_changes(on: On) {
    let (app, _) = on.with_device().await;
    let published =
        app.api.upload("version=%201.0%20&notes=First", b"abc".into()).await.expect(201);
    assert_eq!(
        json!([published["version"], published["notes"], published["size"], published["sha256"]]),
        json!([
            "1.0",
            "First",
            3,
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        ])
    );
    app.api.upload("version=1.0", b"abd".into()).await.expect_problem(409, "never changes");
    let app = app.restart().await;
    assert_eq!(app.api.get("/firmware/1/image").await.text, "abc");
    app.api.delete(D1).await.expect(204);
    app.api.delete("/products/thermo").await.expect_problem(409, "firmware images");

    app.api.delete("/firmware/1").await.expect(204);
    app.api.get("/firmware/1/image").await.expect(404);
    assert_eq!(files(&app), 0);

    // No device has been offered it, so a slip can be corrected.
    assert_eq!(app.api.upload("version=1.0", b"abcd".into()).await.expect(201)["size"], 4);
    assert_eq!(app.api.get("/firmware/1/image").await.text, "abcd");
    let mut fleet = Fleet::of(&app, 1).await;
    app.api.roll_out("1.0", json!({})).await;
    fleet.0[0].next_offer().await;
    app.api.control(1, "cancel").await.expect(200);
    app.api.delete("/firmware/1").await.expect(204);
    app.api.upload("version=1.0", b"abc".into()).await.expect_problem(409, "other bytes");
    assert_eq!(files(&app), 0);
    app.api.upload("version=1.0", b"abcd".into()).await.expect(201);
    assert_eq!(app.api.list("", "firmware").await.len(), 1);
}

fn files(app: &TestApp) -> usize {
    let folders = ["firmware", "firmware/scratch"]
        .map(|name| std::fs::read_dir(app.folder.path().join(name)));
    folders
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.as_ref().unwrap().path().is_file())
        .count()
}

#[tokio::test]
async fn a_bad_upload_is_refused_with_its_cause_and_leaves_nothing() {
    let options = muster::Options { firmware_quota_mib: 1.try_into().ok(), ..Default::default() };
    let (app, _) = TestApp::with_options(options).await.furnished(json!({})).await;
    for (query, size, status, cause) in [
        ("version=", 1, 400, "1 to 64 characters"),
        ("version=a%0Ab", 1, 400, "one line"),
        ("version=1&signature=abc", 1, 400, "128 hex digits"),
        ("version=1&signatur=abc", 1, 400, "unknown field"),
        (&format!("version=1&sha256={}", "0".repeat(64)), 1, 400, "another SHA-256"),
        ("version=1", 0, 400, "empty"),
    ] {
        app.api.upload(query, vec![0; size]).await.expect_problem(status, cause);
    }
    let form = app.api.request(Method::POST, "/firmware?product=thermo&version=1");
    let form = form.header("content-type", "multipart/form-data; boundary=x").body("--x--");
    Reply::to(form).await.expect_problem(400, "not a form");
    let head = |length: &str| {
        let key = app.api.key.as_ref().unwrap();
        format!(
            "POST /api/v1/firmware?product=thermo&version=1 HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {key}\r\n{length}\r\n\r\n"
        )
    };
    let begin = async |text: String| {
        let mut stream = TcpStream::connect(app.server.http).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    };
    let unannounced = head("transfer-encoding: chunked") + "100001\r\n" + &"x".repeat(0x10_0001);
    for (request, cause) in
        [(head("content-length: 4294967297"), "at most 4 GiB"), (unannounced, "quota of 1 MiB")]
    {
        let (mut stream, mut answer) = (begin(request).await, String::new());
        let _ = tokio::io::AsyncReadExt::read_to_string(&mut stream, &mut answer).await;
        assert!(answer.starts_with("HTTP/1.1 413") && answer.contains(cause), "{answer}");
    }
    let cut = begin(head("content-length: 1000") + "half").await;
    until(1, async || files(&app)).await;
    drop(cut);
    until(0, async || files(&app)).await;

    app.api.upload("version=1", vec![0; 1 << 20]).await.expect(201);
    app.api.upload("version=2", vec![0]).await.expect_problem(413, "quota");
}

#[tokio::test]
async fn ranges_are_answered_as_http_has_them() {
    let (app, _) = TestApp::with_device().await;
    app.api.upload("version=1", b"0123456789".into()).await.expect(201);
    for (range, status, part, text) in [
        ("bytes=2-4", 206, "bytes 2-4/10", "234"),
        ("bytes=7-", 206, "bytes 7-9/10", "789"),
        ("bytes=-2", 206, "bytes 8-9/10", "89"),
        ("bytes=8-18446744073709551615", 206, "bytes 8-9/10", "89"),
        ("bytes=10-", 416, "bytes */10", ""),
        ("bytes=-0", 416, "bytes */10", ""),
        ("bytes=-99", 200, "", "0123456789"),
        ("bytes=4-2", 200, "", "0123456789"),
        ("bytes=0-1,4-5", 200, "", "0123456789"),
        ("lines=1-2", 200, "", "0123456789"),
    ] {
        let reply =
            Reply::to(app.api.request(Method::GET, "/firmware/1/image").header("range", range))
                .await;
        assert_eq!(
            (reply.status, reply.header("content-range"), &*reply.text),
            (status, part, text),
            "{range}"
        );
    }
    let stale = app
        .api
        .request(Method::GET, "/firmware/1/image")
        .header("range", "bytes=7-")
        .header("if-range", "\"other\"");
    assert_eq!(Reply::to(stale).await.text, "0123456789");
}
