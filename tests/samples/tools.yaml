# Two tools that share a property.
- name: get_weather
  description: "Météo d'une ville: 東京, Москва."
  parameters:
    type: object
    properties:
      city: &city
        type: string
        description: A city's name.
      days: {type: integer, default: 1}
    required: [city]
- name: maps.route
  description: Plan a route.
  parameters:
    type: object
    properties:
      to:
        <<: *city
        description: Where it ends.
