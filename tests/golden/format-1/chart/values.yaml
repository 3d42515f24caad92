rich: false
extra: true
