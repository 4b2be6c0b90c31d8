# Collects a snapshot of each host into a folder on the controller, and changes nothing on the hosts.
#
#   ansible-playbook -i INVENTORY collect.yml -e lsxpu_fleet="$PWD/fleet"
#   lsxpu outliers --from fleet
- name: Collect lsxpu snapshots
  hosts: "{{ lsxpu_hosts | default('all') }}"
  gather_facts: false
  vars:
    folder: "{{ lsxpu_fleet | default(lookup('env', 'PWD') + '/fleet') }}"
  tasks:
    - name: Make the folder
      ansible.builtin.file: { path: "{{ folder }}", state: directory, mode: "0755" }
      delegate_to: localhost
      become: false
      run_once: true
      changed_when: false

    # Or a host that no longer answers would pass on its old snapshot.
    - name: Remove the last snapshot
      ansible.builtin.file: { path: "{{ folder }}/{{ inventory_hostname }}.json", state: absent }
      delegate_to: localhost
      become: false
      changed_when: false

    - name: Take a snapshot
      ansible.builtin.command: "{{ lsxpu_command | default('lsxpu') }} snapshot"
      register: snapshot
      changed_when: false
      # With 3 a probe failed, and the snapshot says so.
      failed_when: snapshot.rc not in [0, 3]

    - name: Save it
      ansible.builtin.copy:
        content: "{{ snapshot.stdout | string }}\n"
        dest: "{{ folder }}/{{ inventory_hostname }}.json"
        mode: "0644"
      delegate_to: localhost
      become: false
      changed_when: false
