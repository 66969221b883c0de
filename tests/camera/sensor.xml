<sensor_calibration version="3" sensor_id="1.2.3.4">
  <sensor_info><width_px>60</width_px><height_px>40</height_px><bit_depth>10</bit_depth></sensor_info>
  <filter_zone layout="MOSAIC">
    <filter_area><offset_x>0</offset_x><offset_y>0</offset_y><width>60</width><height>40</height></filter_area>
    <pattern_width>2</pattern_width><pattern_height>2</pattern_height>
    <filter_width>1</filter_width><filter_height>1</filter_height>
  </filter_zone>
  <correction_matrices>
    <correction_matrix>
      <name>hsi_reflectance</name>
      <virtual_bands>
        <virtual_band><wavelength_nm>700</wavelength_nm><coefficients values="1 0 0 0"/></virtual_band>
        <virtual_band><wavelength_nm>750</wavelength_nm><coefficients values="0 1 0 0"/></virtual_band>
        <virtual_band><wavelength_nm>800</wavelength_nm><coefficients values="0 0 1 0"/></virtual_band>
        <virtual_band><wavelength_nm>850</wavelength_nm><coefficients values="0 0 0 1"/></virtual_band>
      </virtual_bands>
    </correction_matrix>
  </correction_matrices>
</sensor_calibration>
