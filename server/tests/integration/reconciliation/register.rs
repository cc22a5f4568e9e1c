use muster_model::{
    ContentHash,
    time::{DAY_MS, HOUR_MS, MINUTE_MS, rfc3339},
};

use super::*;

/// Seqs 1 to 5 of `a` were taken a minute apart from noon, and 3 was declared lost.
struct Day {
    app: TestApp,
    noon_ms: i64,
}

impl Day {
    async fn start(on: On) -> Self {
        let (app, _) = on.with_device().await;
        app.add_gateway().await;
        // One whose number cannot be a month's.
        let mut noons =
            (1..20).map(|days_ago| (app.now() / DAY_MS - days_ago) * DAY_MS + 12 * HOUR_MS);
        let noon_ms = noons.find(|noon_ms| rfc3339(*noon_ms)[8..10] > *"12").unwrap();
        let day = Self { app, noon_ms };
        let loss =
            of_a(json!({"from": 3, "to": 3, "firstAt": day.time_ms(3), "lastAt": day.time_ms(3)}));
        let records = [1, 2, 4, 5].map(|seq| record(seq, day.time_ms(seq)));
        day.app.api.tell(json!({"records": records, "losses": [loss]})).await;
        day
    }

    fn time_ms(&self, seq: i64) -> i64 {
        self.noon_ms + seq * MINUTE_MS
    }

    /// Seqs 1 to 6, with `{n}`, `{hash}`, `{ms}` and the parts of the date filled in.
    fn register(&self, header: &str, row: &str) -> String {
        let date = rfc3339(self.noon_ms);
        let rows = (1..=6).map(|seq| {
            let sent = record(seq, self.time_ms(seq));
            let hash = ContentHash::of(Some(&sent["timestamp"]), Some(&sent["properties"]), None);
            let row = row
                .replace("{n}", &seq.to_string())
                .replace("{ms}", &self.time_ms(seq).to_string());
            row.replace("{hash}", &hash.to_string())
                .replace("{Y}", &date[..4])
                .replace("{M}", &date[5..7])
                .replace("{D}", &date[8..10])
        });
        format!("{header}{}", String::from_iter(rows))
    }

    async fn verify(&self, register: impl Into<Vec<u8>>) -> Reply {
        self.app.api.verify(&format!("from={}&tz=Asia/Tokyo", self.noon_ms), register).await
    }
}

async fn a_register_gives_the_same_result_however_it_was_saved(on: On) {
    let day = Day::start(on).await;
    let clean = day.register(
        "device,generation,seq,time,temp,count,hash\n",
        "a,g1,{n},{Y}-{M}-{D}T12:0{n}:00Z,{n}.5,{n}000,{hash}\n",
    );
    let utf16: Vec<u8> = format!("\u{FEFF}{}", clean.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let newest_first =
        Vec::from_iter(clean.lines().take(1).chain(clean.lines().rev().take(6))).join("\n");
    let spelt = [
        (
            "\u{FEFF}sep=;\r\nGeräteliste;;\r\nDate;heute\r\n\r\nDEVICE ID; Generation ;SEQ;Date;Time;Temp (°C);COUNT\r\n",
            "A;G1;{n};{D}.{M}.{Y};21:0{n};{n},5;{n}.000\r\n;;;;;;\r\n",
        ),
        ("Seq|Time (UTC)|count\r", "{n}.0|{M}/{D}/{Y} 12:0{n}:00 PM|{n} 000\r"),
        (
            "productKey,deviceId,generation,seq,timestamp,count\n",
            "thermo,a,g1,{n},{ms},\"{n},000\"\n\n",
        ),
        ("device,seq,property,value,unit\n", "thermo.a,{n},TEMP,{n}．５０,C\n"),
        ("time,temp\n", "{D}/{M}/{Y} 21:0{n},{n}.5\n"),
    ];
    let spelt = spelt.map(|(header, row)| day.register(header, row).into_bytes());
    for register in spelt.into_iter().chain([clean.into_bytes(), utf16, newest_first.into_bytes()])
    {
        let (text, report) =
            (String::from_utf8_lossy(&register).into_owned(), day.verify(register).await);
        let report = report.expect(200);
        let counts = json!({"rows": 6, "matched": 4, "declared": 1, "queued": 0, "outsidePeriod": 0, "missing": 0, "lostBeforeQueue": 1,
                            "contentDiffers": 0, "unitDiffers": 0, "outOfOrder": 0, "hashesUnchecked": 0, "ignoredColumns": []});
        let mut found = report["verification"]["register"].clone();
        found.as_object_mut().unwrap().remove("span");
        assert_eq!((&found, &report["verdict"]), (&counts, &json!("unexplained_gaps")), "{text}");
    }
}

async fn other_content_units_hashes_and_order_are_named_with_their_lines(on: On) {
    let day = Day::start(on).await;
    let header = "seq,temp,unit,hash,time,operator\n";
    let report =
        day.verify(format!("{header}1,1.5,°C\n2,2.5\n\n5,5.5\n4,4.5,,,,x\n")).await.expect(200);
    assert_eq!(findings(&report), json!([["out_of_order", [[4, 4]], 6]]));
    assert_eq!(report["verdict"], "complete_with_declared_loss");
    assert_eq!(report["verification"]["register"]["ignoredColumns"], json!(["operator"]));

    let report = day
        .verify(format!("{header}1,1.6\n2,2.5,°F\n4,4.5,,00ff\n5,5.5,,,{}\n,7.5\n", day.noon_ms))
        .await
        .expect(200);
    let expected = json!([
        ["lost_before_queue", [], 6],
        ["content_differs", [[1, 1]], 2],
        ["content_differs", [[4, 4]], 4],
        ["content_differs", [[5, 5]], 5],
        ["unit_differs", [[2, 2]], 3]
    ]);
    assert_eq!((findings(&report), &report["verdict"]), (expected, &json!("unexplained_gaps")));
    assert_eq!(
        report["verification"]["findings"][1]["detail"],
        "temp is \"1.6\" in the register and 1.5 in history"
    );
}

on_both_stacks!(
    a_register_gives_the_same_result_however_it_was_saved,
    other_content_units_hashes_and_order_are_named_with_their_lines,
);

#[tokio::test]
async fn a_register_that_cannot_be_read_for_sure_is_refused_with_the_cause() {
    let day = Day::start(On::Embedded).await;
    let cases: [(&[u8], &str); 13] = [
        (b"time,temp\n2020-01-01 10:00,1.5\n", "no row of the register is in the period"),
        (b"time,temp\n2099-01-01 10:00,1.5\n", "check its time zone"),
        (b"name,reading\na,1\n", "no header with a seq or a time"),
        (b"seq,temp\n", "no rows"),
        (b"seq,temp (\xB0C)\n1,1.5\n", "CSV UTF-8"),
        (b"seq,temp\n1,1,5\n", "line 2 of the register: it has more cells"),
        (b"seq,temp\r1,1.5\r\rTotal,9\r", "line 4 of the register: the seq \"Total\""),
        (b"generation,seq\ng1,1\nTotal,\n", "line 3 of the register: it has no seq"),
        (b"seq,time\n1,01/02/2026 10:00\n", "day or the month"),
        (b"seq,hash\n1,1.23457E+15\n", "open the column as text"),
        (b"device,seq\nd1,1\n", "\"d1\" is not a device of this gateway"),
        (b"device,seq\nb,1\n", "add a generation column"),
        (b"seq,Sequence\n1,1\n", "mean the same"),
    ];
    for (register, cause) in cases {
        day.verify(register).await.expect_problem(400, cause);
    }
    day.app.api.verify("", "seq,time\n1,2026-01-31 10:00\n").await.expect_problem(400, "time zone");
    let empty = day.app.api.request(Method::POST, &format!("{GW}/reconciliation/verify"));
    Reply::to(empty.header("content-type", "text/csv")).await.expect_problem(400, "is empty");
    day.app.api.verify("tz=Mars", "seq\n1\n").await.expect_problem(400, "IANA");
}

#[tokio::test]
async fn a_thousandfold_value_differs_and_a_reading_that_the_model_refused_is_not_called_lost() {
    let day = Day::start(On::Embedded).await;
    let report = day.verify("seq,count\n1,1.000\n2,2000\n").await.expect(200);
    assert_eq!(findings(&report), json!([["content_differs", [[1, 1]], 2]]));

    let sent = |seq, properties| {
        of_a(json!({"seq": seq, "timestamp": day.time_ms(seq), "properties": properties}))
    };
    day.app.api.tell(json!({"records": [sent(6, json!({"temp": 999})), sent(7, json!({"temp": 999, "count": 7}))]})).await;
    let report = day
        .verify(format!("time,temp,count\n{},999\n{},999,7\n", day.time_ms(6), day.time_ms(7)))
        .await
        .expect(200);
    assert_holds(&report["verification"]["register"], json!({"matched": 1, "declared": 1}));
}

#[tokio::test]
async fn a_declared_loss_excuses_no_more_rows_than_it_has_seqs() {
    let day = Day::start(On::Embedded).await;
    let time_ms = day.time_ms(3);
    for first in ["3", ""] {
        let report = day
            .verify(format!("seq,time,temp\n{first},{time_ms},3.5\n,{time_ms},9\n"))
            .await
            .expect(200);
        assert_eq!(findings(&report), json!([["lost_before_queue", [], 3]]));
    }
    let report = day
        .verify(format!("seq,time\n1,{}\n99,{}\n", day.time_ms(1), time_ms - DAY_MS))
        .await
        .expect(200);
    assert_holds(&report["verification"]["register"], json!({"matched": 1, "outsidePeriod": 1}));
}
