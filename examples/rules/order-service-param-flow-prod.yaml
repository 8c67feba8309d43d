# Five calls a second for each user.
- resource: /orders/{id}
  paramIdx: 0
  count: 5
