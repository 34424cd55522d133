# Eight made-up nodes, described in each of the ways that Slurm knows.
---
- topology: none
  flat: true
- topology: switches
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: leaf[0-1]
      - switch: leaf0
        nodes: &odd n[1,3,5,7]
      - switch: leaf1
        nodes: [n2, n4, "n[6,8]"]
- topology: racks
  cluster_default: false
  block:
    block_sizes: [2, 4]
    blocks:
      - block: c
        nodes: n[1,5]
      - block: a
        nodes: n[2,6]
      - block: b
        nodes: n[3,7]
      - block: empty
- topology: rings
  ring:
    rings:
      - {ring: odd, nodes: *odd}
      - {ring: even, nodes: "n[2,4,6,8]"}
- topology: tori
  torus3d:
    toruses:
      - name: pod
        dims: {x: 2, y: 2, z: 2}
        regions:
          - {anchor: {x: 0, y: 0, z: 0}, dims: {x: 2, y: 2, z: 1}, nodes: "n[1-4]"}
          - {anchor: {x: 0, y: 0, z: 1}, dims: {x: 2, y: 2, z: 1}, nodes: "n[5-8]"}
