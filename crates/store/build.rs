fn main() {
    // `sqlx::migrate!` embeds these files, and cargo cannot see that by itself.
    println!("cargo::rerun-if-changed=migrations");
}
