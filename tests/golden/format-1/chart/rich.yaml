rich: true
ratio: 0.5
