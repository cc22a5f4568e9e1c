use std::fs;

use muster_platform::Clock;
use muster_testbed::{PASSWORD, USER};

use super::{downloads::fetch, *};

/// Over two parts of an upload.
const SIZE: usize = 11 << 20;

#[tokio::test]
async fn images_live_in_the_bucket_and_a_rollout_waits_while_it_is_down() {
    let mut store = Service::s3().unwrap();
    let app = furnished(On::Stack).await;
    let app = app.restart_after(async |options| options.s3_url = Some(store.url.clone())).await;
    app.api.upload("version=3", image(3, SIZE)).await.expect(201);
    store.kill();
    app.api.upload("version=4", image(4, 10)).await.expect_problem(503, "the S3 store at");
    let app = app.restart().await;
    let kept = fs::read_dir(app.folder.path().join("firmware")).unwrap();
    assert_eq!(
        Vec::from_iter(kept.map(|file| file.unwrap().metadata().unwrap().len())),
        [100_000; 2]
    );
    assert_eq!(app.api.get("/firmware/1/image").await.status, 200);

    let mut fleet = Fleet::of(&app, 1).await;
    app.api.roll_out("3", json!({})).await;
    app.api.until_reason(1, "S3 store").await;
    app.api.until_states(1, &["waiting"]).await;
    store.start().unwrap();
    let offer = fleet.0[0].next_offer().await;
    assert!(fetch(&offer["url"]).await == (200, image(3, SIZE)));
    fleet.0[0].say(json!({"version": "3"})).await;
    app.api.until_state(1, "finished").await;

    let objects = async || {
        let list = tokio::process::Command::new("curl")
            .args([
                "--silent",
                "--noproxy",
                "*",
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
                "--user",
                &format!("{USER}:{PASSWORD}"),
                "--header",
                "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            ])
            .arg(format!("http://{}/firmware", store.address))
            .output()
            .await;
        String::from_utf8(list.unwrap().stdout).unwrap().matches("<Key>images/").count()
    };
    assert_eq!(objects().await, 1);
    app.api.delete("/firmware/3").await.expect(204);
    assert_eq!(objects().await, 0);

    for (url, said) in [
        (store.url.clone(), "ok     S3 at"),
        (store.url.replace("loop", "wrong"), "it refuses the key"),
    ] {
        let options = muster::Options {
            s3_url: Some(url),
            data: app.options.data.clone(),
            ..Default::default()
        };
        let mut out = Vec::new();
        let _ = muster::doctor::examine(&options, &Clock::default(), &mut out).await;
        let out = String::from_utf8(out).unwrap();
        assert!(out.contains(said) && !out.contains("back"), "{out}");
    }
}
