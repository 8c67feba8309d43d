max_items: 25
gift_wrap: true
