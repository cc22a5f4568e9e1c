use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Symbol {
    Pulse,
    Toggle,
    Chip,
    Box,
    Relay,
    Key,
    Stack,
    Person,
    Tally,
    Grid,
    Curve,
    Dots,
    Grip,
    Star,
    Bell,
    Flask,
    Plug,
    Tray,
    Arrows,
}

#[component]
pub fn Icon(symbol: Symbol) -> impl IntoView {
    let outline = match symbol {
        Symbol::Pulse => "M3 13h4l2.5-7 5 13 2.5-6h4",
        Symbol::Toggle => {
            "M8 7h8a5 5 0 0 1 0 10H8A5 5 0 0 1 8 7zM16 10.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z"
        }
        Symbol::Chip => {
            "M6.5 6.5h11v11h-11zM10 3v3.5M14 3v3.5M10 17.5V21M14 17.5V21M3 10h3.5M3 14h3.5M17.5 10H21M17.5 14H21"
        }
        Symbol::Box => "M12 3.5l8 4v9l-8 4-8-4v-9zM4 7.5l8 4 8-4M12 11.5v9",
        Symbol::Relay => {
            "M4 14h16v5.5H4zM7.5 16.75h1M12 14v-4M9 7.5a4.2 4.2 0 0 1 6 0M6.5 5a7.8 7.8 0 0 1 11 0"
        }
        Symbol::Key => "M7.5 8.5a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM11 12h10v3M17 12v2.5",
        Symbol::Stack => "M4 5h16v5.5H4zM4 13.5h16V19H4zM7.5 7.75h1M7.5 16.25h1",
        Symbol::Person => "M12 4a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM5 20c0-7 14-7 14 0",
        Symbol::Grid => "M4 4h7v9H4zM14 4h6v5h-6zM14 12h6v8h-6zM4 16h7v4H4z",
        Symbol::Curve => "M4 4v16h16M7.5 15l4-5 3 3 5-7",
        Symbol::Dots => "M5 12h1M11.5 12h1M18 12h1",
        Symbol::Grip => "M8.5 6h1M14.5 6h1M8.5 12h1M14.5 12h1M8.5 18h1M14.5 18h1",
        Symbol::Star => "M12 4l2.4 5.2 5.6.7-4.1 3.9 1.1 5.6-5-2.8-5 2.8 1.1-5.6L4 9.9l5.6-.7z",
        Symbol::Arrows => "M4 8h15M15.5 4.5L19 8l-3.5 3.5M20 16H5M8.5 12.5L5 16l3.5 3.5",
        Symbol::Bell => "M5 17h14l-2-3v-4a5 5 0 0 0-10 0v4zM10.5 20h3",
        Symbol::Flask => {
            "M9 4h6M10 4v6l-5 8.5a1 1 0 0 0 .9 1.5h12.2a1 1 0 0 0 .9-1.5L14 10V4M7.5 15h9"
        }
        Symbol::Plug => "M9 3.5V8M15 3.5V8M6.5 8h11v3.5a5.5 5.5 0 0 1-11 0zM12 17v3.5",
        Symbol::Tray => "M12 4v10M8 10l4 4 4-4M4.5 14.5V19.5h15v-5",
        Symbol::Tally => "M6.75 6v12M10.25 6v12M13.75 6v12M17.25 6v12M4 15.5l16-7",
    };
    view! {
        <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
            <path d=outline />
        </svg>
    }
}

#[component]
pub fn Brand() -> impl IntoView {
    view! {
        <a class="brand" href="/">
            <Icon symbol=Symbol::Tally />
            "Muster"
        </a>
    }
}
