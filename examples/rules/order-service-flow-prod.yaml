- resource: createOrder
  count: 20

- resource: /orders/{id}
  count: 50

- resource: /grpc.health.v1.Health/Check
  count: 5
