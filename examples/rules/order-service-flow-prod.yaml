- resource: createOrder
  count: 20

- resource: /orders/{id}
  count: 50

- resource: POST:/orders/{id}/payment
  count: 10

- resource: /shop.Orders/Create
  count: 5
